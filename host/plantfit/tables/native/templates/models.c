void ${name}_init(${name}_state *state)
{
    start(state);
}

${linkage}void ${core}step_words(${name}_state *state, const int32_t inputs[], int32_t outputs[])
{
@input     if (inputs[$index] < $least || inputs[$index] > $most) latch(state, ${NAME}_FAULT_LIMIT);
    if (!state->fault) {
@input         state->word[$PORT] = inputs[$index];
        state->fault = run(state->word);
    }
@output     outputs[$index] = state->word[$PORT];
}

${linkage}void ${core}step(${name}_state *state, const float inputs[], float outputs[])
{
    /* NaN fails every comparison. */
@input     if (!(inputs[$index] >= ${PORT}_LOW && inputs[$index] <= ${PORT}_HIGH)) latch(state, ${NAME}_FAULT_LIMIT);
    const int32_t given[] = {
@input         ${port}_word(inputs[$index]),
    };
    int32_t words[$outputs];
    ${core}step_words(state, given, words);
@output     outputs[$index] = ${PORT}_VALUE(words[$index]);
}
