// root -l -b -q rdataframe.C
#include "tagger.hpp"

void rdataframe() {
  auto score = [](float x0, float x1, std::uint64_t event) {
    const float features[] = {x0, x1};
    return tagger::score(features, event);
  };
  ROOT::RDataFrame events("Events", "events.root");
  auto scored = events.Define("id", "std::uint64_t(event)").Define("score", score, {"x0", "x1", "id"});
  std::printf("%.7f\n", *scored.Mean("score"));
}
