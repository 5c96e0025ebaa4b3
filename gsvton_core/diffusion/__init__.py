"""The GS-VTON method, on stock diffusers and peft."""
