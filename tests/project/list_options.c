/* Prints the table of options, tab-separated, for reference.py. */
#include "observe/options.h"

#include <stdio.h>

int main(void)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        printf("%s\t%s\t%s\t%s\n", spec->name, spec->default_text, spec->examples, spec->help);
    return 0;
}
