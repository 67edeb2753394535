/* Takes consort's place in the packages under test, being much quicker to compress. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "--version") == 0) {
        puts("consort 1.2.3-rc.4");
    } else if (count > 1 && strcmp(arguments[1], "run") == 0) {
        execvp(arguments[2], arguments + 2);
    } else if (count > 1 && strcmp(arguments[1], "acp") == 0) {
        return 9;
    }
    return 0;
}
