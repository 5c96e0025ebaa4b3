"""A node pack for tests only: sends any JSON value through a link and measures cache sizes."""

import inspect
import json
import math
from types import SimpleNamespace

from comfy_execution.caching import CacheKeySetID, RAMPressureCache


class AnyValue:
    FUNCTION, RETURN_TYPES = "parse_value", ("*",)

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"text": ("STRING", {})}}

    def parse_value(self, text):
        return (json.loads(text),)


class CacheSize:
    """Reports the bytes that the host's own cache attributes to a value when it evicts it."""

    FUNCTION, RETURN_TYPES, OUTPUT_NODE = "measure_value", (), True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"value": ("*", {})}}

    def measure_value(self, value):
        # ComfyUI 0.30 does not call the method, so its cache is given the method's result.
        if "_comfy_cache_tensors" not in inspect.getsource(RAMPressureCache):
            value = getattr(value, "_comfy_cache_tensors", lambda: value)()
        cache = RAMPressureCache(CacheKeySetID)
        cache.cache["key"] = SimpleNamespace(outputs=[[value]])
        cache.used_generation["key"] = cache.timestamps["key"] = 0
        return {"ui": {"bytes": [int(cache.ram_release(math.inf, free_active=True))]}}


NODE_CLASS_MAPPINGS = {"TestAnyValue": AnyValue, "TestCacheSize": CacheSize}
