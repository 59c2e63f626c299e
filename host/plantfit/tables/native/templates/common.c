/* Written by plantfit $version from its kernel and one table. Export again, rather than edit. */
#include "$name.h"

/* C leaves it to the compiler whether >> keeps a sign. This fails to build where it does not. */
typedef char ${name}_shifts_keep_the_sign[(INT32_C(-8) >> 1) == -4 ? 1 : -1];

$times
static int32_t run(int32_t *w)
{
$body
}

static void start(${name}_state *state)
{
    int32_t *w = state->word;
$initialisation
    state->fault = 0;
}

static void latch(${name}_state *state, int32_t fault)
{
    if (!state->fault) state->fault = fault;
}

static int32_t clamp(int32_t word, int32_t span)
{
    return word < 0 ? 0 : word > span ? span : word;
}

@given static int32_t ${port}_word(float value)
@given {
@given     if (!(value > ${PORT}_LOW)) return 0;
@given     if (!(value < ${PORT}_HIGH)) return ${PORT}_SPAN;
@given     return clamp(${PORT}_WORD(value), ${PORT}_SPAN);
@given }
@given
