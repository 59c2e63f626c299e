/* Starts afresh, without a bump from the drive that is being applied now. */
void ${name}_init(${name}_state *state, float drive);

/* The drive to apply now. A setpoint past its range is clamped; a reading past its own is a fault.
 * After a fault, it is ${NAME}_SAFE until the next ${name}_init. */
float ${name}_step(${name}_state *state, float setpoint, float measured);

/* The same with no floats. They take and give words; the safe drive is -1. */
void ${name}_init_words(${name}_state *state, int32_t drive);
int32_t ${name}_step_words(${name}_state *state, int32_t setpoint, int32_t measured);
