"""Gives a server the factors of a calibration, and says how it differs from the one measured."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from dryserve.catalog.cpus import Cpu
from dryserve.engine.any_server import AnyServer
from dryserve.engine.cpu.server import CpuServer
from dryserve.engine.server import Server
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.step import BatchShape
from dryserve.scenario.calibration import Calibration, DefaultSteps, Measured, read_calibration
from dryserve.scenario.factors import Factors
from dryserve.scenario.host import SAME_SPEED, HostKeys

_REFERENCE_TOKENS, _REFERENCE_DECODES = 512, 8
_SAME_STEP = 0.03
_ROUNDING = 0.01  # Of a factor in the file.


class Applied(Struct, frozen=True):
    file: str
    calibration: Calibration
    differences: list[str]  # Of the server.


def calibrated(
    server: AnyServer, file: str, place: str
) -> tuple[AnyServer, Applied | None, list[str]]:
    """With warnings. Factors say nothing of another device or engine, and are not applied there."""
    key = f"{place}.calibration"
    calibration = read_calibration(file, key)
    measured = calibration.server
    if not (
        isinstance(server, Server | CpuServer)
        and (measured.device, measured.engine) == (_device_name(server), server.settings.name)
    ):
        warning = (
            f"{key} is not applied: {file} is of {measured.engine} on {measured.device}, and "
            f"this is {server.settings.name} on {server.device.name}."
        )
        return server, None, [warning]
    least = asdict(server.least_factors(constants()))
    warnings = [f"{file}: {warning}" for warning in calibration.warnings] + [
        f"{file}: factors.{name} is {value:g}, beyond what this server can do. It is held at "
        f"{least[name]:.3g}."
        for name, value in asdict(calibration.factors).items()
        if value < least[name] - _ROUNDING * abs(least[name])
    ]
    applied = Applied(file, calibration, _differences(server, calibration))
    return with_factors(server, calibration.factors), applied, warnings


def with_factors(server: AnyServer, factors: Factors) -> AnyServer:
    assert isinstance(server, Server | CpuServer)
    return replace(server, factors=factors)


def described(server: Server | CpuServer) -> Measured:
    model, layout, settings = server.model, server.layout, server.settings
    host = server.host_keys if isinstance(server, Server) else HostKeys()
    return Measured(
        model=model.name,
        parameters=model.parameters,
        device=_device_name(server),
        engine=settings.name,
        version=settings.version,
        weight_dtype=model.weight_dtype,
        kv_dtype=model.kv_dtype,
        tp=layout.tp,
        pp=layout.pp,
        ep=layout.ep,
        cpu_cores=server.share.machine.cores if isinstance(server, CpuServer) else None,
        control=settings.control,
        enforce_eager=settings.enforce_eager,
        tokenizer_mode=settings.tokenizer_mode,
        neighbours=host.neighbours,
        host_speed=host.speed or 1.0,
        short_of_cores=isinstance(server, Server) and server.is_short_of_cores,
        logits_processor_us=host.logits_processor_us,
    )


def differences(first: Measured, second: Measured) -> list[str]:
    """Each as "tp 2, not 4"."""
    was, now = asdict(first), asdict(second)
    if was.pop("parameters") == now.pop("parameters"):
        del was["model"]
    elif first.model == second.model:
        return [f"{first.parameters:,} parameters, not {second.parameters:,}"]
    if abs(second.host_speed / first.host_speed - 1) <= SAME_SPEED:
        del was["host_speed"]
    return [f"{key} {value}, not {now[key]}" for key, value in was.items() if value != now[key]]


def default_steps(server: Server | CpuServer) -> DefaultSteps:
    timer = replace(server, slowdown=1.0).timer(constants())
    prefill, decode = BatchShape(), BatchShape()
    prefill.add(_REFERENCE_TOKENS, _REFERENCE_TOKENS)
    decode.add_decodes(_REFERENCE_DECODES, _REFERENCE_DECODES * _REFERENCE_TOKENS)
    return DefaultSteps(
        prefill_ms=float(f"{1000 * timer.price(prefill, prefill.tokens)[0]:.4g}"),
        decode_ms=float(f"{1000 * timer.price(decode, decode.tokens)[0]:.4g}"),
    )


def _device_name(server: AnyServer) -> str:
    """A probed CPU goes by its processor, since its file may move."""
    device = server.device
    return device.family if isinstance(device, Cpu) and device.is_probed else device.name


def _differences(server: Server | CpuServer, calibration: Calibration) -> list[str]:
    then, now = asdict(calibration.default_steps), asdict(default_steps(server))
    return differences(calibration.server, described(server)) or [
        f"a default {key.removesuffix('_ms')} step of {was:g} ms, not {now[key]:g}"
        for key, was in then.items()
        if abs(now[key] / was - 1) > _SAME_STEP
    ]
