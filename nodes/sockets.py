"""The pack's custom socket types."""

from comfy_api.latest import io

VIEWS = io.Custom("GSVTON_VIEWS")
SUBJECT = io.Custom("GSVTON_SUBJECT")
GARMENT = io.Custom("GSVTON_GARMENT")
CAMERAS = io.Custom("GSVTON_CAMERAS")
KEY_VIEWS = io.Custom("GSVTON_KEY_VIEWS")
PERSONA = io.Custom("GSVTON_PERSONA")
TRY_ON_MODEL = io.Custom("GSVTON_TRY_ON_MODEL")
INPAINTER = io.Custom("GSVTON_INPAINTER")
CAPTIONER = io.Custom("GSVTON_CAPTIONER")
PARSER = io.Custom("GSVTON_PARSER")
DENSEPOSE = io.Custom("GSVTON_DENSEPOSE")
WRIST = io.Custom("GSVTON_WRIST")
GMM = io.Custom("GSVTON_GMM")
ALIAS = io.Custom("GSVTON_ALIAS")
PAIRS = io.Custom("GSVTON_PAIRS")
STYLE = io.Custom("GSVTON_STYLE")
SIZE = io.Custom("GSVTON_SIZE")
SIZE_RUN = io.Custom("GSVTON_SIZE_RUN")
CLOTH = io.Custom("GSVTON_CLOTH")
