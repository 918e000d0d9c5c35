// calograin-describe COMPACT OUTPUT: builds a geometry and writes its description as JSON.

#include "geometry/Description.h"
#include "geometry/Placements.h"

#include <DD4hep/Printout.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: calograin-describe COMPACT OUTPUT\n";
    return 2;
  }
  try {
    dd4hep::setPrintLevel(dd4hep::ERROR);
    dd4hep::Detector& description = dd4hep::Detector::getInstance();
    description.fromCompact(argv[1]);
    calograin::resolvePlacements(description);
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(argv[2]);
    out << calograin::describe(description);
    out.close();
  } catch (const std::exception& error) {
    std::cout << std::flush;
    std::cerr << "ERROR " << error.what() << std::endl;
    // A half-built geometry does not survive its destructors.
    std::_Exit(1);
  }
}
