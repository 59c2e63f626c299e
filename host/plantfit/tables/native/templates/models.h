/* Starts at rest, with no input. */
void ${name}_init(${name}_state *state);

/* Gives this sample's outputs. An input outside its range is a fault, and the outputs then stand
 * still until the next ${name}_init. */
void ${name}_step(${name}_state *state, const float inputs[], float outputs[]);

/* The same with no floats. It takes and gives words. */
void ${name}_step_words(${name}_state *state, const int32_t inputs[], int32_t outputs[]);
