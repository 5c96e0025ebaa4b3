"""The measured body under the clothes."""
