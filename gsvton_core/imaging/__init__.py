"""Image operations shared by all packages. Float colours range from 0 to 1."""
