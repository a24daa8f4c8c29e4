/* Stands for another library that pip has installed. */
const int neighbour = 1;
