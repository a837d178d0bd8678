// What the test programs share. A failed check prints its place and ends the program.
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each program says how to get its library's last message.
static const char* last_message(void);

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "%s:%d: %s\n  last error: %s\n", __FILE__, __LINE__, #condition,             \
              last_message());                                                                     \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

#define OK(call) CHECK((call) == 0)
#define FAILS(call, code, words) CHECK((call) == (code) && strstr(last_message(), words))
#define EACH(index, count) for (int index = 0; index < (count); index++)

#endif
