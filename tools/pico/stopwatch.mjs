// Times the control tick from outside the chip, so that measuring costs the firmware nothing.
// MicroPython's sleeps share the timer's interrupt: a tick is one that also writes a PWM level.
import { after } from './chip.mjs';

const TIMER_EXCEPTIONS = [16, 17, 18, 19];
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
    let tick = null;
    after(core, 'exceptionEntry', (exception) => {
      if (!TIMER_EXCEPTIONS.includes(exception)) return;
      tick = { start: clock.micros };
      chip.pause(); // The encoder is brought up to date before the tick reads it.
    });
    after(mcu.pwm, 'writeUint32', (offset) => {
      if (tick && offset % PWM_SLICE_BYTES === PWM_LEVELS) tick.output = clock.micros;
    });
    after(core, 'exceptionReturn', () => {
      if (!tick || TIMER_EXCEPTIONS.includes(core.IPSR)) return;
      tick.end = clock.micros;
      if (tick.output && this.ticks.length < MOST_TICKS) this.ticks.push(tick);
      tick = null;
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
