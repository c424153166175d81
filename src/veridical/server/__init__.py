"""`veridical serve`: OpenAI's chat API, `/v1/check` and a page, over one scheduler."""
