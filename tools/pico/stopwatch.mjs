// Times the control tick from outside the chip, so that measuring costs the firmware nothing.
// MicroPython's sleeps share the timer's interrupt: a tick is one that also writes a PWM level.
import { after } from './chip.mjs';

const TIMER_EXCEPTIONS = [2, 16, 17, 18, 19]; // The first is the non-maskable one.
const PWM_SLICE_BYTES = 0x14;
const PWM_LEVELS = 0x0c;
const MOST_TICKS = 1e6;

function summary(values) {
  if (!values.length) return null;
  return {
    count: values.length,
    min: values.reduce((a, b) => Math.min(a, b)),
    mean: values.reduce((a, b) => a + b) / values.length,
    max: values.reduce((a, b) => Math.max(a, b)),
  };
}

export class Stopwatch {
  ticks = [];

  constructor(chip) {
    const { core, clock, mcu } = chip;
    const entered = []; // Interrupts nest. Those that cannot be ticks are null.
    after(core, 'exceptionEntry', (exception) => {
      const timed = TIMER_EXCEPTIONS.includes(exception);
      entered.push(timed ? { start: clock.micros } : null);
      if (timed) chip.pause(); // The encoder is brought up to date before the tick reads it.
    });
    after(mcu.pwm, 'writeUint32', (offset) => {
      const tick = entered.at(-1);
      if (tick && offset % PWM_SLICE_BYTES === PWM_LEVELS) tick.output = clock.micros;
    });
    after(core, 'exceptionReturn', () => {
      const tick = entered.pop();
      if (!tick?.output || this.ticks.length >= MOST_TICKS) return;
      this.ticks.push({ ...tick, end: clock.micros });
    });
  }

  /** Microseconds, over the ticks since the last call. The nominal period is the median one. */
  take() {
    const ticks = this.ticks.splice(0);
    const gaps = (event) => ticks.slice(1).map((tick, i) => tick[event] - ticks[i][event]);
    const periods = gaps('start').sort((a, b) => a - b);
    const nominal = periods.length ? Math.round(periods[periods.length >> 1]) : null;
    const errors = (event) => summary(gaps(event).map((gap) => Math.abs(gap - nominal)));
    return {
      period_us: nominal,
      duration_us: summary(ticks.map((tick) => tick.end - tick.start)),
      period_error_us: errors('start'),
      output_period_error_us: errors('output'),
    };
  }
}
