"""Weight lookup and download, and thin adapters for the pretrained networks."""
