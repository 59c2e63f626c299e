${linkage}void ${core}init_words(${name}_state *state, const int32_t drives[])
{
    start(state);
@drive     state->word[$PORT] = clamp(drives[$index], ${PORT}_SPAN);
}

${linkage}void ${core}step_words(${name}_state *state, const int32_t setpoints[], const int32_t readings[], int32_t drives[])
{
@measured     if (readings[$index] < 0 || readings[$index] > ${PORT}_SPAN) latch(state, ${NAME}_FAULT_SENSOR);
@measured     if (readings[$index] < $least || readings[$index] > $most) latch(state, ${NAME}_FAULT_LIMIT);
    if (!state->fault) {
@setpoint         state->word[$PORT] = clamp(setpoints[$index], ${PORT}_SPAN);
@measured         state->word[$PORT] = readings[$index];
        state->fault = run(state->word);
    }
@drive     drives[$index] = state->fault ? -1 : state->word[$PORT];
}

${linkage}void ${core}init(${name}_state *state, const float drives[])
{
    const int32_t words[] = {
@drive         ${port}_word(drives[$index] == drives[$index] ? drives[$index] : ${NAME}_SAFE),
    };
    ${core}init_words(state, words);
}

${linkage}void ${core}step(${name}_state *state, const float setpoints[], const float readings[], float drives[])
{
    /* NaN fails every comparison. */
@measured     if (!(readings[$index] >= ${PORT}_LOW && readings[$index] <= ${PORT}_HIGH)) latch(state, ${NAME}_FAULT_SENSOR);
@setpoint     if (!(setpoints[$index] > -1e30f && setpoints[$index] < 1e30f)) latch(state, ${NAME}_FAULT_SETPOINT);
    const int32_t wanted[] = {
@setpoint         ${port}_word(setpoints[$index]),
    };
    const int32_t read[] = {
@measured         ${port}_word(readings[$index]),
    };
    int32_t words[$drives];
    ${core}step_words(state, wanted, read, words);
@drive     drives[$index] = state->fault ? ${NAME}_SAFE : ${PORT}_VALUE(words[$index]);
}
