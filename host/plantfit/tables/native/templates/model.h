/* Starts at rest, with no input. */
void ${name}_init(${name}_state *state);

/* This sample's output. An input outside its range is a fault, and the output then stands still
 * until the next ${name}_init. */
float ${name}_step(${name}_state *state, float input);

/* The same with no floats. It takes and gives words. */
int32_t ${name}_step_words(${name}_state *state, int32_t input);
