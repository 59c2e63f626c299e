"""`Controller.step` for a table of several channels."""

import struct

from plantfit_wire import faults

if False:
    from typing import Any


class Several:
    def __init__(
        self, controller: "Any", description: "dict[str, Any]", limits: "Any", run: "Any"
    ) -> None:
        self._controller, self._run, ports = controller, run, controller._ports
        allowed = dict(description.get("limits") or {})
        allowed.update(limits or {})
        if not all(name in description["sensors"] for name in allowed):
            raise ValueError("the sensors are " + ", ".join(description["sensors"]))
        self._setpoints = [ports["setpoint " + name] for name in description["outputs"]]
        self._sensors = [
            (ports["measured " + name], allowed.get(name, (-1e30, 1e30)))
            for name in description["sensors"]
        ]

    def step(self, setpoints: "list[float]", readings: "list[float]") -> "list[float]":
        controller, table = self._controller, self._controller._table
        if (len(setpoints), len(readings)) != (len(self._setpoints), len(self._sensors)):
            raise ValueError("give a setpoint for each output, and a reading for each sensor")
        # Written so that NaN, which fails every comparison, is a fault.
        for index, (port, (low, high)) in enumerate(self._sensors):
            reading = readings[index]
            if reading is None or not port.low <= reading <= port.high:
                controller._latch(faults.SENSOR)
            elif not low <= reading <= high:
                controller._latch(faults.LIMIT)
            else:
                struct.pack_into("<I", table, 4 * port.index, port.word(reading))
        for index, port in enumerate(self._setpoints):
            if -1e30 < setpoints[index] < 1e30:
                word = port.word(max(port.low, min(port.high, setpoints[index])))
                struct.pack_into("<I", table, 4 * port.index, word)
            else:
                controller._latch(faults.SETPOINT)
        if not controller.fault_code:
            controller._latch(self._run(table))
        if controller.fault_code:
            return list(controller.safe)
        return [controller._value(port) for port in controller._drives]
