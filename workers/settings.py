"""Settings, read from ROADSTEAD_* variables."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cluster_adapters.errors import ExplainedError

_WEB_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[\w./~-]*)?", re.ASCII)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ROADSTEAD_", env_ignore_empty=True)

    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    namespace: str = Field(
        default="roadstead-system", pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
    )
    http_host: str = "127.0.0.1"
    http_port: int | None = Field(default=None, ge=0, le=65535)
    http_names: Annotated[list[str], NoDecode] = []
    public_url: str | None = None
    credential_plugins: Annotated[list[str], NoDecode] = ["kubelogin"]
    calls_per_cluster: int = Field(default=4, ge=1, le=32)
    log_streams_per_cluster: int = Field(default=16, ge=1, le=256)
    probe_seconds: float = Field(default=3.0, ge=0.1, le=10)
    leader_seconds: int = Field(default=10, ge=3, le=300)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    @field_validator("credential_plugins", "http_names", mode="before")
    @classmethod
    def _split_commas(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return [name for part in value.strip("[]").split(",") if (name := part.strip(' "'))]

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> str:
        return str(value).lower()

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, value: SecretStr) -> SecretStr:
        try:
            url = urlsplit(value.get_secret_value())
            usable = url.scheme in ("redis", "rediss") and url.hostname and url.port != 0
            usable = usable and (url.path.strip("/") or "0").isdecimal()
        except ValueError:
            usable = False
        if not usable:
            raise ValueError("write it like redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS")
        return value

    @field_validator("public_url")
    @classmethod
    def _is_web_url(cls, value: str | None) -> str | None:
        if value is not None and not _WEB_URL.fullmatch(value):
            raise ValueError("write it like https://roadstead.example.com")
        return value and value.rstrip("/")

    @property
    def redis_address(self) -> str:
        """For messages: the URL without its credentials."""
        url = urlsplit(self.redis_url.get_secret_value())
        return f"{url.hostname}:{url.port or 6379}"


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        variable = f"ROADSTEAD_{str(problem['loc'][0]).upper()}"
        message = problem["msg"].removeprefix("Value error, ")
        raise ExplainedError(f"{variable}: {message}. Fix or unset it.") from None
