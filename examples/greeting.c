/* Calls the function that greeting.rs compiles. */
void greet(const char *name, double radius);

int main(void) {
    greet("C", 2.0);
    return 0;
}
