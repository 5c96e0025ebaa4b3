"""The gsvton command."""
