// Joins a chip's pins to a plant. PWM edges, free-running conversions and idle PIO cycles are not
// simulated one by one, which would be several times slower: their effect is worked out on demand.
import { after } from './chip.mjs';

const FUNCTION_PWM = 4;
const IO_BANK = 0x40014;
const ADC_RESULT = 0x04;
const ADC_START_MANY = 1 << 3;
const PIO_STEPS_AN_EDGE = 40;

export class Wiring {
  constructor(chip, plant) {
    this.mcu = chip.mcu;
    this.clock = chip.clock;
    this.plant = plant;
    this.advancedTo = 0;
    this.duties = [0, 0];
    this.count = plant.encoderCount();
    this.showCount();
    this.wireOutputs();
    this.wireAdc();
    for (const pio of this.mcu.pio) pio.run = () => this.stepPio();
    this.readOutputs();
  }

  advancePlant() {
    this.plant.advance((this.clock.nanos - this.advancedTo) / 1e9);
    this.advancedTo = this.clock.nanos;
  }

  /** Bring the plant and the encoder's pins up to the present. */
  update() {
    this.advancePlant();
    const target = this.plant.encoderCount();
    while (this.count !== target) {
      this.count += Math.sign(target - this.count);
      this.showCount();
      this.stepPio();
    }
  }

  showCount() {
    this.mcu.gpio[2].setInputValue(Boolean((this.count + 1) & 2));
    this.mcu.gpio[3].setInputValue(Boolean(this.count & 2));
  }

  stepPio() {
    for (const pio of this.mcu.pio) {
      for (const machine of pio.machines) {
        for (let i = 0; machine.enabled && i < PIO_STEPS_AN_EDGE; i++) machine.step();
      }
    }
    this.clock.tick(0); // DMA transfers are alarms that are due at once.
  }

  wireOutputs() {
    const { pwm, gpio, peripherals } = this.mcu;
    for (const slice of pwm.channels) {
      for (const alarm of [slice.alarmA, slice.alarmB, slice.alarmBottom]) alarm.enable = false;
    }
    const changed = () => this.readOutputs();
    after(pwm, 'writeUint32', changed);
    after(peripherals[IO_BANK], 'writeUint32', changed);
    for (const pin of [0, 1]) gpio[pin].addListener(changed);
  }

  readOutputs() {
    this.advancePlant();
    this.duties = [this.duty(0), this.duty(1)];
    this.plant.drive(...this.duties);
  }

  duty(index) {
    const pin = this.mcu.gpio[index];
    if (pin.functionSelect !== FUNCTION_PWM) return Number(pin.outputEnable && pin.outputValue);
    const { csr, cc, top } = this.mcu.pwm.channels[0];
    // A stopped slice freezes its pins wherever they were. Assume the worse level.
    if (!(csr & 1)) return Math.ceil(this.duties[index]);
    const duty = Math.min(1, ((cc >>> (16 * index)) & 0xffff) / (top + 1));
    return csr & (4 << index) ? 1 - duty : duty;
  }

  wireAdc() {
    const { adc } = this.mcu;
    const convert = adc.onADCRead;
    const read = adc.readUint32.bind(adc);
    const sample = (channel) => {
      this.advancePlant();
      return (adc.channelValues[channel] = this.plant.adcCode(channel));
    };
    adc.onADCRead = (channel) => {
      if (adc.cs & ADC_START_MANY) adc.busy = false;
      else {
        sample(channel);
        convert(channel);
      }
    };
    adc.readUint32 = (offset) => {
      const running = offset === ADC_RESULT && adc.cs & ADC_START_MANY;
      return running ? sample(adc.activeChannel) : read(offset);
    };
  }
}
