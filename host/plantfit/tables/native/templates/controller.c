
void ${name}_init_words(${name}_state *state, int32_t drive)
{
    ${core}init_words(state, &drive);
}

int32_t ${name}_step_words(${name}_state *state, int32_t setpoint, int32_t measured)
{
    int32_t drive;
    ${core}step_words(state, &setpoint, &measured, &drive);
    return drive;
}

void ${name}_init(${name}_state *state, float drive)
{
    ${core}init(state, &drive);
}

float ${name}_step(${name}_state *state, float setpoint, float measured)
{
    float drive;
    ${core}step(state, &setpoint, &measured, &drive);
    return drive;
}
