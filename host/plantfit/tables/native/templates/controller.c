void ${name}_init_words(${name}_state *state, int32_t drive)
{
    start(state);
    state->word[${NAME}_DRIVE] = clamp(drive, ${NAME}_DRIVE_SPAN);
}

int32_t ${name}_step_words(${name}_state *state, int32_t setpoint, int32_t measured)
{
    if (measured < 0 || measured > ${NAME}_MEASURED_SPAN) latch(state, ${NAME}_FAULT_SENSOR);
    if (measured < $least_word || measured > $most_word) latch(state, ${NAME}_FAULT_LIMIT);
    if (state->fault) return -1;
    state->word[${NAME}_SETPOINT] = clamp(setpoint, ${NAME}_SETPOINT_SPAN);
    state->word[${NAME}_MEASURED] = measured;
    state->fault = run(state->word);
    return state->fault ? -1 : state->word[${NAME}_DRIVE];
}

void ${name}_init(${name}_state *state, float drive)
{
    ${name}_init_words(state, drive_word(drive == drive ? drive : ${NAME}_SAFE));
}

float ${name}_step(${name}_state *state, float setpoint, float measured)
{
    /* NaN fails every comparison. */
    if (!(measured >= ${NAME}_MEASURED_LOW && measured <= ${NAME}_MEASURED_HIGH))
        latch(state, ${NAME}_FAULT_SENSOR);
    if (!(setpoint > -1e30f && setpoint < 1e30f)) latch(state, ${NAME}_FAULT_SETPOINT);
    int32_t drive = ${name}_step_words(state, setpoint_word(setpoint), measured_word(measured));
    return drive < 0 ? ${NAME}_SAFE : ${NAME}_DRIVE_VALUE(drive);
}
