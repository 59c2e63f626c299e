// Serves an emulated Pico's USB serial port on 127.0.0.1. See docs/pico-rig.md.
import { fstatSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';

import { Chip, flashWith } from './chip.mjs';
import { PLANTS } from './plants.mjs';
import { Stopwatch } from './stopwatch.mjs';
import { Wiring } from './wiring.mjs';

const USAGE = `node serve.mjs --uf2 IMAGE --rom BOOT_ROM [--port 0] [--plant rc|arm|buck|two-rc]
               [--tau 0.1] [--noise 0.002] [--seed 1] [--ideal 0]`;
const STEP_NANOS = 1e5;
const TURN_NANOS = 1e6; // Between two looks at the socket.
const MOST_CREDIT_NANOS = 4e6; // Time lost on a busy host is not made up by running fast.

class Board {
  client = null;
  pastSeconds = 0;
  resets = 0;

  constructor(rom, flash, plant, ideal) {
    Object.assign(this, { rom, flash, plant, ideal });
    this.start();
  }

  start(previous) {
    this.chip = new Chip(this.rom, this.flash, previous, this.ideal);
    this.wiring = new Wiring(this.chip, this.plant);
    this.stopwatch = new Stopwatch(this.chip);
    this.unsent = Buffer.alloc(0);
    this.chip.serial.onSerialData = (bytes) => this.client?.write(Buffer.from(bytes));
  }

  /** Flash and the plant carry on. The port drops, as a USB port does. */
  reset(previous) {
    this.pastSeconds = this.seconds;
    this.resets++;
    this.client?.end();
    this.client = null;
    this.start(previous);
  }

  get seconds() {
    return this.pastSeconds + this.chip.clock.nanos / 1e9;
  }

  /** The newest client takes the port. */
  attach(socket) {
    this.client?.end();
    this.client = socket.setNoDelay(true);
    socket.on('data', (bytes) => {
      if (this.client === socket) this.unsent = Buffer.concat([this.unsent, bytes]);
    });
    socket.on('error', () => socket.destroy());
    socket.on('close', () => {
      if (this.client === socket) this.client = null;
    });
  }

  feedSerial() {
    const { serial, serialIsUp } = this.chip;
    let sent = 0;
    while (serialIsUp && sent < this.unsent.length && !serial.txFIFO.full) {
      serial.sendSerialByte(this.unsent[sent++]);
    }
    if (sent) this.unsent = this.unsent.subarray(sent);
  }

  run(nanos) {
    const until = this.seconds + nanos / 1e9;
    this.client?.cork();
    while (this.seconds < until) {
      this.feedSerial();
      this.chip.run(STEP_NANOS);
      this.wiring.update();
      if (this.chip.rebooting) this.reset(this.chip);
    }
    this.client?.uncork();
  }
}

/** Run for ever, each turn only once the wall clock has paid for it. */
function keepPace(board) {
  let credit = 0;
  let last = performance.now();
  const turn = () => {
    const now = performance.now();
    credit = Math.min(credit + (now - last) * 1e6, MOST_CREDIT_NANOS);
    last = now;
    if (credit < TURN_NANOS + STEP_NANOS) return setTimeout(turn, 1);
    const before = board.seconds;
    board.run(TURN_NANOS);
    credit -= (board.seconds - before) * 1e9;
    return setImmediate(turn);
  };
  turn();
}

/** One word a line on standard input, one JSON object a line in answer. */
function answerRequests(board) {
  const state = () => {
    const { seconds, resets, plant } = board;
    return { seconds, resets, input: plant.input, output: plant.output };
  };
  const requests = {
    state,
    timing: () => board.stopwatch.take(),
    reset: () => (board.reset(), state()),
  };
  const unknown = () => ({ error: `Say one of: ${Object.keys(requests).join(', ')}.` });
  const lines = createInterface({ input: process.stdin });
  lines.on('line', (line) => console.log(JSON.stringify((requests[line.trim()] ?? unknown)())));
  // A closed pipe means that the program which started the rig has gone.
  if (fstatSync(0).isFIFO()) lines.on('close', () => process.exit());
}

console.warn = () => {}; // rp2040js warns of each look at the second core, which it lacks.
const defaults = {
  ...{ uf2: '', rom: '', port: '0', ideal: '0' },
  ...{ plant: 'rc', tau: '0.1', noise: '0.002', seed: '1' },
};
const { values: options } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, value]) => [name, { type: 'string', default: value }]),
  ),
});
if (!options.uf2 || !options.rom || !Object.hasOwn(PLANTS, options.plant)) {
  console.error(USAGE);
  process.exit(2);
}
const plant = new PLANTS[options.plant]({
  tau: Number(options.tau),
  noise: Number(options.noise),
  seed: Number(options.seed),
});
const flash = flashWith(readFileSync(options.uf2));
const board = new Board(readFileSync(options.rom), flash, plant, Number(options.ideal));
const server = createServer((socket) => board.attach(socket));
server.listen(Number(options.port), '127.0.0.1', () => {
  console.log(JSON.stringify({ port: `socket://127.0.0.1:${server.address().port}` }));
  answerRequests(board);
  keepPace(board);
});
