"""The images and videos that accompany a result. Importable without torch."""

from dataclasses import dataclass, field

from .fit_map_settings import FitMapSettings
from .still_settings import StillSettings, TurntableSettings


@dataclass(frozen=True)
class PreviewSettings:
    stills: StillSettings = field(default_factory=StillSettings)
    turntable: TurntableSettings = field(default_factory=TurntableSettings)
    fit_map: FitMapSettings = field(default_factory=FitMapSettings)


DEFAULT_PREVIEWS = PreviewSettings()
