// The plants of plantfit.emulator.plants, wired to a Pico. Each takes the duties of GP0 and GP1.

const SUPPLY = 3.3;

/** Gaussian numbers from a seed, by Box and Muller on a Lehmer generator. */
function gaussian(seed) {
  let state = (seed % 2147483646) + 1;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

/** PWM on GP0 charges a capacitor on GP26. Input and output are volts. */
class RcCircuit {
  input = 0;
  output = 0;

  constructor({ tau, noise, seed }) {
    Object.assign(this, { tau, noise, random: gaussian(seed) });
  }

  drive(duty) {
    this.input = SUPPLY * duty;
  }

  advance(seconds) {
    this.output += (this.output - this.input) * Math.expm1(-seconds / this.tau);
  }

  get volts() {
    return this.output;
  }

  adcCode(channel = 0) {
    if (channel) return 0;
    const code = Math.round(((this.volts + this.noise * this.random()) / SUPPLY) * 4095);
    return Math.min(Math.max(code, 0), 4095);
  }

  encoderCount() {
    return 0;
  }
}

/** Tebbens's arm on an H-bridge (GP0 forward, GP1 back), with an encoder on GP2 and GP3. */
class Arm {
  input = 0;
  output = 0;
  speed = 0;

  drive(forward, back) {
    this.input = forward - back;
  }

  acceleration(v) {
    const losses = 3.7143 * v + 0.5 * v * Math.abs(v) + (48 / Math.PI) * Math.atan(100 * v);
    return 594.2797 * this.input - losses;
  }

  /** One Runge-Kutta step: the board never lets more than 0.1 ms pass between calls. */
  advance(h) {
    const v = this.speed;
    const a1 = this.acceleration(v);
    const a2 = this.acceleration(v + (h / 2) * a1);
    const a3 = this.acceleration(v + (h / 2) * a2);
    const a4 = this.acceleration(v + h * a3);
    this.output += h * (v + (h / 6) * (a1 + a2 + a3));
    this.speed += (h / 6) * (a1 + 2 * (a2 + a3) + a4);
  }

  adcCode() {
    return 0;
  }

  encoderCount() {
    return Math.round((this.output / (2 * Math.PI)) * 8192);
  }
}

/** An averaged buck converter from 12 V: 1 mH, 470 uF and 10 ohm. GP26 sees a sixth of its output. */
class Buck extends RcCircuit {
  current = 0;

  drive(duty) {
    this.input = duty;
  }

  /** The current first and then the voltage, which neither gains nor loses energy. */
  advance(seconds) {
    const steps = Math.ceil(seconds / 2e-6);
    for (let i = 0, h = seconds / steps; i < steps; i++) {
      this.current += (h * (12 * this.input - this.output - 0.25 * this.current)) / 1e-3;
      this.output += (h * (this.current - this.output / 10)) / 470e-6;
    }
  }

  get volts() {
    return this.output / 6;
  }
}

/** Two of those circuits: GP0 charges GP26, and GP1 charges GP27 half as quickly. */
class TwoCircuits {
  constructor(options) {
    const slower = { ...options, tau: 2 * options.tau, seed: options.seed + 1 };
    this.circuits = [new RcCircuit(options), new RcCircuit(slower)];
  }

  get input() {
    return this.circuits.map((circuit) => circuit.input);
  }

  get output() {
    return this.circuits.map((circuit) => circuit.output);
  }

  drive(...duties) {
    this.circuits.forEach((circuit, i) => circuit.drive(duties[i]));
  }

  advance(seconds) {
    for (const circuit of this.circuits) circuit.advance(seconds);
  }

  adcCode(channel) {
    return this.circuits[channel]?.adcCode() ?? 0;
  }

  encoderCount() {
    return 0;
  }
}

export const PLANTS = { rc: RcCircuit, arm: Arm, buck: Buck, 'two-rc': TwoCircuits };
