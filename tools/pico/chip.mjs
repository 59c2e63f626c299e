// One RP2040 from power-on to its next reset: rp2040js, and what it lacks to run MicroPython.
import { RP2040, USBCDC } from 'rp2040js';

import { FlashCache, limitUsb } from './limits.mjs';

const FLASH_START = 0x10000000;
const ROM_END = 0x4000;
const TIMER = 0x40054;
const WATCHDOG = 0x40058;
const NMI = 2;
const INTERRUPT_ENTRY_CYCLES = 15;
const RP2040_FAMILY = 0xe48bff56;

/** The 2 MB of a Pico's flash chip with a UF2 image on it. */
export function flashWith(uf2) {
  const flash = new Uint8Array(2 << 20).fill(0xff);
  let blocks = 0;
  for (let at = 0; at + 512 <= uf2.length; at += 512) {
    const word = (index) => uf2.readUInt32LE(at + 4 * index);
    if (word(0) !== 0x0a324655 || word(7) !== RP2040_FAMILY) continue;
    flash.set(uf2.subarray(at + 32, at + 32 + word(4)), word(3) - FLASH_START);
    blocks++;
  }
  if (!blocks) throw new Error('The image is not a UF2 file for the RP2040.');
  return flash;
}

/** Call `listener` with the same arguments after each call of `owner[method]`. */
export function after(owner, method, listener) {
  const original = owner[method].bind(owner);
  owner[method] = (...args) => {
    const result = original(...args);
    listener(...args);
    return result;
  };
}

export class Chip {
  /**
   * `flash` is shared, not copied. `previous` is the chip whose watchdog caused this start. An
   * `ideal` chip has no cache misses and no limit on USB.
   */
  constructor(rom, flash, previous, ideal) {
    this.mcu = new RP2040();
    this.clock = this.mcu.clock;
    this.core = this.mcu.core;
    this.watchdog = this.mcu.peripherals[WATCHDOG];
    this.serial = new USBCDC(this.mcu.usbCtrl);
    this.serialIsUp = false;
    this.rebooting = false;
    this.deadline = 0;
    this.owedCycles = 0;

    this.mcu.loadBootrom(new Uint32Array(Uint8Array.from(rom).buffer));
    this.mcu.flash = flash;
    this.mcu.flashView = new DataView(flash.buffer);
    this.core.PC = FLASH_START;
    this.serial.onDeviceConnected = () => (this.serialIsUp = true);
    this.watchdog.onWatchdogTrigger = () => {
      this.watchdog.alarm.enable = false; // Or it would fire again at once, for ever.
      this.rebooting = true;
      this.pause();
    };
    if (previous) {
      this.watchdog.reason = previous.watchdog.reason;
      this.watchdog.scratchData.set(previous.watchdog.scratchData);
    }
    this.romCalls = this.flashRoutines(rom, flash);
    this.mendCore();
    this.mendAlarms();
    this.routeNmi();
    if (!ideal) {
      this.cache = new FlashCache(this);
      limitUsb(this);
    }
  }

  /** No flash chip sits behind rp2040js's bus, so the ROM's erase and program are done here. */
  flashRoutines(rom, flash) {
    const r = this.core.registers;
    const routines = {
      RE: () => flash.fill(0xff, r[0], r[0] + r[1]),
      RP: () => {
        for (let i = 0; i < r[2]; i++) flash[r[0] + i] &= this.mcu.readUint8(r[1] + i);
      },
      FC: () => this.cache?.flush(),
    };
    const calls = new Map();
    for (let entry = rom.readUInt16LE(0x14); rom.readUInt16LE(entry); entry += 4) {
      const routine = routines[rom.toString('latin1', entry, entry + 2)];
      if (routine) calls.set(rom.readUInt16LE(entry + 2) & ~1, routine);
    }
    return calls;
  }

  /** rp2040js only logs SEV, and enters an interrupt in no time. */
  mendCore() {
    const crash = (why) => {
      throw new Error(`The chip crashed at 0x${this.core.PC.toString(16)}: ${why}`);
    };
    this.mcu.onBreak = () => crash('breakpoint');
    this.mcu.logger = {
      debug() {},
      warn() {},
      info: (_, message) => (this.core.eventRegistered ||= message === 'SEV'),
      error: (_, message) => crash(message),
    };
    after(this.core, 'exceptionEntry', () => (this.owedCycles += INTERRUPT_ENTRY_CYCLES));
  }

  /** rp2040js fires an alarm up to 1 us before the counter reaches it. */
  mendAlarms() {
    const timer = this.mcu.peripherals[TIMER];
    after(timer, 'writeUint32', (offset, target) => {
      const alarm = timer.alarms[(offset - 0x10) / 4];
      if (!alarm) return;
      const now = Math.floor(this.clock.nanos / 1000);
      const due = (now + ((target - now) >>> 0)) * 1000;
      alarm.clockAlarm.schedule(Math.max(0, due - this.clock.nanos));
    });
  }

  /** rp2040js keeps the mask that makes an interrupt non-maskable, and ignores it. */
  routeNmi() {
    const { core } = this;
    let lines = 0;
    after(this.mcu, 'setInterrupt', (irq, high) => {
      const rising = high && !(lines & (1 << irq));
      lines = high ? lines | (1 << irq) : lines & ~(1 << irq);
      if (!rising || !(core.interruptNMIMask & (1 << irq))) return;
      core.pendingNMI = core.interruptsUpdated = true;
      core.waiting = false;
    });
    // It would also let that interrupt break into its own handler.
    const check = core.checkForInterrupts.bind(core);
    core.checkForInterrupts = () => core.IPSR !== NMI && check();
  }

  /** Make `run` return after the present instruction. */
  pause() {
    this.deadline = 0;
  }

  run(nanos) {
    const { clock, core } = this;
    const cycle = 1e9 / this.mcu.clkSys;
    this.deadline = clock.nanos + nanos;
    while (clock.nanos < this.deadline) {
      if (core.waiting) {
        const left = this.deadline - clock.nanos;
        clock.tick(clock.nextAlarm ? Math.min(left, clock.nanosToNextAlarm) : left);
        continue;
      }
      const pc = core.registers[15];
      if (pc < ROM_END && this.romCalls.has(pc)) {
        this.romCalls.get(pc)();
        core.PC = core.LR & ~1;
      }
      const cycles = core.executeInstruction() + this.owedCycles;
      this.owedCycles = 0;
      clock.tick(cycles * cycle);
    }
  }
}
