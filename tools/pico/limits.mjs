// What makes a real Pico slower than rp2040js: flash behind a small cache, and the speed of USB.

const LINE_SHIFT = 3; // 8 bytes
const SETS = 1024; // Of two lines each, which makes 16 KB
const MISS_CYCLES = 56; // An estimate: a quad read of one line, at half the system clock
const CACHED_FLASH = 0x10; // The top byte of its addresses
const PACKET_NANOS = 1e6 / 19; // Full speed fits at most 19 bulk packets into a millisecond.

/** Charges the core for each read from flash that misses. The older line of a set is replaced. */
export class FlashCache {
  newer = new Int32Array(SETS);
  older = new Int32Array(SETS);

  constructor(chip) {
    const { core, mcu } = chip;
    const { newer, older } = this;
    const touch = (address) => {
      if (address >>> 24 !== CACHED_FLASH) return;
      const line = address >>> LINE_SHIFT;
      const set = line & (SETS - 1);
      if (newer[set] === line) return;
      if (older[set] !== line) chip.owedCycles += MISS_CYCLES;
      older[set] = newer[set];
      newer[set] = line;
    };
    core.readUint8 = (address) => (touch(address), mcu.readUint8(address));
    core.readUint16 = (address) => (touch(address), mcu.readUint16(address));
    core.readUint32 = (address) => (touch(address), mcu.readUint32(address));
  }

  flush() {
    this.newer.fill(0);
    this.older.fill(0);
  }
}

/** A packet to the host holds its buffer for a slot of the bus, not for no time at all. */
export function limitUsb(chip) {
  const usb = chip.mcu.usbCtrl;
  const ready = usb.indicateBufferReady.bind(usb);
  let freeAt = 0;
  usb.indicateBufferReady = (endpoint, out) => {
    if (out || endpoint === 0) return ready(endpoint, out);
    const now = chip.clock.nanos;
    freeAt = Math.max(freeAt, now) + PACKET_NANOS;
    return chip.clock.createAlarm(() => ready(endpoint, out)).schedule(freeAt - now);
  };
}
