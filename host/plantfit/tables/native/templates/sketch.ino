// Runs the $kind in $name.c at its period. Edit the first part to suit your wiring.
#include "$name.h"

// While this is false, the sketch prints its readings and keeps the output safe.
// Set it once the readings are right.
const bool WIRING_CHECKED = false;

const int SENSOR_PIN = A0;
const int DRIVE_PIN = 9;

float setpoint = $setpoint;

// The reading: $reading
float readSensor() {
  const float AT_ZERO = 0.0f, AT_FULL_SCALE = 5.0f;
  return AT_ZERO + (AT_FULL_SCALE - AT_ZERO) * analogRead(SENSOR_PIN) / 1023.0f;
}

// The output: $writing
void writeDrive(float drive) {
$write
}

// The rest needs no change.

${name}_state state;
uint32_t due, printed;

void setup() {
  pinMode(DRIVE_PIN, OUTPUT);
  writeDrive($resting);
  Serial.begin(115200);
  ${name}_init($init_arguments);
  due = micros();
}

void loop() {
  const uint32_t now = micros();
  if ((int32_t)(now - due) < 0) return;
  // A whole period late means that this board is too slow for it.
  if (WIRING_CHECKED && now - due >= ${NAME}_PERIOD_US && !state.fault) {
    state.fault = ${NAME}_FAULT_OVERRUN;
  }
  const bool running = WIRING_CHECKED && !state.fault;
  due = (running ? due : now) + ${NAME}_PERIOD_US;
  const float reading = readSensor();
  const float drive = running ? ${name}_step($step_arguments) : $resting;
  writeDrive(state.fault ? $resting : drive);

  // Printing a float takes an 8-bit board milliseconds, so a quick loop prints only once stopped.
  if ((!running || ${NAME}_PERIOD_US >= 10000) && now - printed >= 100000) {
    printed = now;
    Serial.print("reading:");
    Serial.print(reading, 4);
    Serial.print(" drive:");
    Serial.print(drive, 4);
    Serial.print(" fault:");
    Serial.println((int)state.fault);
  }
}
