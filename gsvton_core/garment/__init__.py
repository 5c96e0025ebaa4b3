"""Product photos as 2D garments: category, landmarks, panels and style."""
