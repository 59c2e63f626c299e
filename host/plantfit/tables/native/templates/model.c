
int32_t ${name}_step_words(${name}_state *state, int32_t input)
{
    int32_t output;
    ${core}step_words(state, &input, &output);
    return output;
}

float ${name}_step(${name}_state *state, float input)
{
    float output;
    ${core}step(state, &input, &output);
    return output;
}
