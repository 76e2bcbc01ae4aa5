// g++ -std=c++17 -O2 -I. score.cpp -o score
#include <cstdio>

#include "tagger.hpp"

int main() {
  const float features[tagger::n_features] = {1.2f, tagger::missing};
  const std::uint64_t event_id = 8589934597;
  std::printf("%.7f\n", tagger::score(features, event_id));
}
