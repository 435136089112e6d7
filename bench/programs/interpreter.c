// An interpreter: a stack machine compiles and runs a recursive function, a sieve and Collatz chains.

#include "common.h"

// The source is postfix, with one character to a word. `( )` runs if the top is not zero, `[ ]`
// repeats until it is, `:` and `;` enclose the function that `F` calls, and letters are variables.
static const char source[] =
    ": D 1 > ( D 1 - F S 2 - F + ) ;  22 F ."
    "2 i ! [ i @ 32 + @ 0 = ( n @ 1 + n !  i @ j ! [ 1 j @ 32 + !  j @ i @ + D j ! 9000 > ] )"
    "  i @ 1 + D i ! 9000 > ] n @ ."
    "2 i ! [ i @ x ! [ x @ 1 & D ( x @ 3 * 1 + x ! ) 0 = ( x @ 2 / x ! )  s @ 1 + s !  x @ 1 = ]"
    "  i @ 1 + D i ! 400 > ] s @ .";

enum { PUSH, ADD, SUBTRACT, MULTIPLY, DIVIDE, AND, GREATER, EQUAL, DUPLICATE, SWAP, FETCH, STORE,
       RECORD, CALL, RETURN, JUMP, UNLESS, HALT };

static struct instruction { uint8_t opcode; int32_t operand; } code[256];
static int64_t cells[20000];

static void compile(const char *text) {
    static const char plain[] = " +-*/&>=DS@!.";
    int length = 0, open[16], depth = 0, function = 0;
    for (char *end; *text; text++) {
        struct instruction *next = &code[length];
        switch (*text) {
        case ' ': continue;
        case '0' ... '9': *next = (struct instruction){PUSH, strtol(text, &end, 10)}, text = end - 1; break;
        case 'a' ... 'z': *next = (struct instruction){PUSH, *text - 'a'}; break;
        case ':': next->opcode = JUMP, function = length + 1; break;
        case ';': next->opcode = RETURN, code[function - 1].operand = length + 1; break;
        case 'F': *next = (struct instruction){CALL, function}; break;
        case '(': next->opcode = UNLESS, open[depth++] = length; break;
        case ')': code[open[--depth]].operand = length; continue;
        case '[': open[depth++] = length; continue;
        case ']': *next = (struct instruction){UNLESS, open[--depth]}; break;
        default: next->opcode = strchr(plain, *text) - plain;
        }
        length++;
    }
    code[length].opcode = HALT;
}

static void run(void) {
    int64_t stack[256], *top = stack, spare;
    const struct instruction *next = code, *callers[64], **caller = callers;
    for (;;) {
        struct instruction now = *next++;
        switch (now.opcode) {
        case PUSH: *++top = now.operand; break;
        case ADD: top--, top[0] += top[1]; break;
        case SUBTRACT: top--, top[0] -= top[1]; break;
        case MULTIPLY: top--, top[0] *= top[1]; break;
        case DIVIDE: top--, top[0] /= top[1]; break;
        case AND: top--, top[0] &= top[1]; break;
        case GREATER: top--, top[0] = top[0] > top[1]; break;
        case EQUAL: top--, top[0] = top[0] == top[1]; break;
        case DUPLICATE: top++, top[0] = top[-1]; break;
        case SWAP: spare = top[0], top[0] = top[-1], top[-1] = spare; break;
        case FETCH: *top = cells[*top]; break;
        case STORE: cells[top[0]] = top[-1], top -= 2; break;
        case RECORD: record(*top--); break;
        case CALL: *caller++ = next, next = code + now.operand; break;
        case RETURN: next = *--caller; break;
        case JUMP: next = code + now.operand; break;
        case UNLESS: if (!*top--) next = code + now.operand; break;
        default: return;
        }
    }
}

int main(void) {
    compile(source);
    run();
    return report();
}
