"""Cut-outs of products from their photos, for garments and accessories."""
