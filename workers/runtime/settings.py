"""Settings, read from ROADSTEAD_* variables. `make docs` puts the descriptions in the manual."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cluster_adapters.errors import ExplainedError
from workers.runtime.archive_url import ArchiveUrl
from workers.runtime.database_url import normalized

_WEB_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[\w./~-]*)?", re.ASCII)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ROADSTEAD_", env_ignore_empty=True)

    redis_url: SecretStr = Field(
        default=SecretStr("redis://127.0.0.1:6379/0"),
        description="Redis, with its user, password and database number. "
        "`rediss://` uses TLS and verifies the server.",
    )
    redis_ca_file: Path | None = Field(
        default=None,
        description="A PEM file with the authority of a `rediss://` server's certificate, if that "
        "is not a public one.",
    )
    agent_redis_url: SecretStr | None = Field(
        default=None,
        description="Redis as agents reach it, without a password. The dispatcher tells it to "
        "`cluster add --agent`, unless it is set for that command too.",
    )
    database_url: SecretStr | None = Field(
        default=None,
        description="The dispatchers' history database, as "
        "`postgresql://USER:PASSWORD@HOST:5432/DATABASE` or `sqlite:////PATH`. Unset, it is a "
        "SQLite file under `~/.local/share/roadstead`.",
    )
    log_archive_url: SecretStr | None = Field(
        default=None,
        description="Where the dispatchers keep jobs' logs, as `s3://BUCKET/PREFIX`, "
        "`az://CONTAINER/PREFIX` or `https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX`. "
        "Unset, they are kept in the history database.",
    )
    history_retention_days: int = Field(
        default=400, ge=1, le=36500, description="How long a job's record is kept after its end."
    )
    log_retention_days: int = Field(
        default=30, ge=1, le=36500, description="How long a container's log is kept."
    )
    log_retention_gib: int = Field(
        default=10,
        ge=1,
        le=100_000,
        description="How many GiB of compressed logs the history database keeps. Beyond that, "
        "the oldest are deleted. Logs in a bucket do not count.",
    )
    namespace: str = Field(
        default="roadstead-system",
        pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        description="The manager's namespace that holds the Lease and the clusters' Secrets.",
    )
    http_host: str = Field(
        default="127.0.0.1", description="Where the services listen. `0.0.0.0` is everywhere."
    )
    http_port: int | None = Field(
        default=None,
        ge=0,
        le=65535,
        description="The port for health, metrics and the dashboard. Unset, it is 8080 for a "
        "dispatcher and 8081 for a worker, or any free port if that is taken. "
        "0 picks a free port. The log names it.",
    )
    http_names: Annotated[list[str], NoDecode] = Field(
        default=[],
        description="More host names that the dispatcher answers to, such as its Service's, "
        "separated by commas.",
    )
    public_url: str | None = Field(
        default=None,
        description="Where users reach the dispatcher's port. Unset, it is the dispatcher's own "
        "address. Set for a command, it overrides what the leader advertises.",
    )
    webhook_port: int | None = Field(
        default=None,
        ge=1,
        le=65535,
        description="The port on which a dispatcher serves the admission webhook, over TLS. "
        "Unset, there is no webhook.",
    )
    webhook_name: str = Field(
        default="roadstead",
        pattern=r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$",
        description="The Mutating- and ValidatingWebhookConfiguration whose `caBundle` the "
        "dispatcher fills.",
    )
    credential_plugins: Annotated[list[str], NoDecode] = Field(
        default=["kubelogin"],
        description="Commands that a stored kubeconfig may run, separated by commas.",
    )
    azure_endpoint: str = Field(
        default="https://management.azure.com",
        pattern=r"^https://[\w.-]+(:[0-9]{1,5})?/?$",
        description="Azure Resource Manager, for `cluster add --aks` in another Azure cloud.",
    )
    calls_per_cluster: int = Field(
        default=4, ge=1, le=32, description="Orders that one worker handles at once on one cluster."
    )
    log_streams_per_cluster: int = Field(
        default=16,
        ge=1,
        le=256,
        description="Log streams that one worker serves at once from one cluster.",
    )
    probe_seconds: float = Field(
        default=3.0, ge=0.1, le=10, description="The time between two probes of a cluster."
    )
    leader_seconds: int = Field(
        default=10, ge=3, le=300, description="The length of the leader's Lease."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least severe messages that a service logs."
    )
    log_format: Literal["text", "json"] = Field(
        default="text", description="How a service writes its log: for people, or an object a line."
    )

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

    @field_validator("redis_url", "agent_redis_url")
    @classmethod
    def _is_redis_url(cls, value: SecretStr | None) -> SecretStr | None:
        if value is None:
            return None
        try:
            url = urlsplit(value.get_secret_value())
            usable = url.scheme in ("redis", "rediss") and url.hostname and url.port != 0
            usable = usable and (url.path.strip("/") or "0").isdecimal()
        except ValueError:
            usable = False
        if not usable:
            raise ValueError("write it like redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS")
        return value

    @field_validator("database_url")
    @classmethod
    def _is_database_url(cls, value: SecretStr | None) -> SecretStr | None:
        return value and SecretStr(normalized(value.get_secret_value()))

    @field_validator("log_archive_url")
    @classmethod
    def _is_archive_url(cls, value: SecretStr | None) -> SecretStr | None:
        if value:
            ArchiveUrl.parse(value.get_secret_value())
        return value

    @field_validator("redis_ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            if path:
                ssl.create_default_context(cafile=path)
        except ssl.SSLError:
            raise ValueError(f"{path} holds no certificate in PEM form") from None
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}") from None
        return path

    @field_validator("public_url")
    @classmethod
    def _is_web_url(cls, value: str | None) -> str | None:
        if value is not None and not _WEB_URL.fullmatch(value):
            raise ValueError("write it like https://roadstead.example.com")
        return value and value.rstrip("/")

    def redis_connection_url(self) -> str:
        """With the TLS options, which redis-py and Celery both read from a URL's query."""
        url = urlsplit(self.redis_url.get_secret_value())
        if url.scheme != "rediss":
            return url.geturl()
        # Celery's own default is not to verify.
        options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
        if self.redis_ca_file:
            options["ssl_ca_certs"] = str(self.redis_ca_file)
        return url._replace(query=urlencode(options | dict(parse_qsl(url.query)))).geturl()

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
