"""One file for each decoding method. A named subclass of `Method` in this folder is found by itself."""
