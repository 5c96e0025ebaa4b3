"""The person under a new garment: what is measured, removed, filled in and shadowed."""
