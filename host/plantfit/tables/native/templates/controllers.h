/* Starts afresh, without a bump from the drives that are being applied now. */
void ${name}_init(${name}_state *state, const float drives[]);

/* Gives the drives to apply now. A setpoint past its range is clamped; a reading past its own is a
 * fault. After a fault, every drive is ${NAME}_SAFE until the next ${name}_init. */
void ${name}_step(${name}_state *state, const float setpoints[], const float readings[], float drives[]);

/* The same with no floats. They take and give words; a safe drive is -1. */
void ${name}_init_words(${name}_state *state, const int32_t drives[]);
void ${name}_step_words(${name}_state *state, const int32_t setpoints[], const int32_t readings[], int32_t drives[]);
