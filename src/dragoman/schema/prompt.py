"""Shows a schema to a model in the prompt."""


def prompt_block(schema: str) -> str:
    return f"Reply with only JSON that fits this JSON Schema:\n{schema}"
