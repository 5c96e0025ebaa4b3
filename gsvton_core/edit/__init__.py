"""Key views for 2D editing, and baking of the edited images into a splat."""
