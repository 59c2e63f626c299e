void ${name}_init(${name}_state *state)
{
    start(state);
}

int32_t ${name}_step_words(${name}_state *state, int32_t input)
{
    if (input < 0 || input > ${NAME}_INPUT_SPAN) latch(state, ${NAME}_FAULT_LIMIT);
    if (!state->fault) {
        state->word[${NAME}_INPUT] = input;
        state->fault = run(state->word);
    }
    return state->word[${NAME}_OUTPUT];
}

float ${name}_step(${name}_state *state, float input)
{
    /* NaN fails every comparison. */
    if (!(input >= ${NAME}_INPUT_LOW && input <= ${NAME}_INPUT_HIGH)) latch(state, ${NAME}_FAULT_LIMIT);
    return ${NAME}_OUTPUT_VALUE(${name}_step_words(state, input_word(input)));
}
