/* usage: relay INPUT OUTPUT. Forwards each message, with " c++" added to it. */
#include <cstdio>
#include <shmq/shmq.hpp>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    try {
        shmq::Reader input(argv[1]);
        shmq::Writer output(argv[2]);
        while (auto message = input.recv())
            message->forward(output, std::string(message->text()) + " c++");
        output.complete();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
