// Counts the cycles of a function that runs from an RP2040's RAM. It needs no image and no boot ROM.
// Reads {code, entry, words, places, rows, arguments} as JSON. Each call gets the address of `words`,
// once a row's values are at `places` among them or, with `arguments`, in the next registers.
import { readFileSync } from 'node:fs';
import { RP2040 } from 'rp2040js';

const RAM = 0x20000000;
const WORDS = RAM + 0x20000;
const RETURN = RAM + 0x3f000;

const job = JSON.parse(readFileSync(0, 'utf8'));
const mcu = new RP2040();
const { core } = mcu;
mcu.sram.set(job.code);
job.words.forEach((word, place) => mcu.writeUint32(WORDS + 4 * place, word));
const cycles = job.rows.map((row) => {
  row.forEach((value, column) => {
    if (job.arguments) core.registers[1 + column] = value;
    else mcu.writeUint32(WORDS + 4 * job.places[column], value);
  });
  Object.assign(core, { PC: RAM + job.entry, SP: RETURN, LR: RETURN + 1 });
  core.registers[0] = WORDS;
  let count = 0;
  while (core.PC !== RETURN) count += core.executeInstruction();
  return count;
});
const words = job.words.map((_, place) => mcu.readUint32(WORDS + 4 * place) | 0);
console.log(JSON.stringify({ cycles, words }));
