#pragma once

#include <string>

namespace calograin {

class Survey;

/// Everything about the stacks and the physics that shapes a sub-shower, as Geant4 has it. The sizes of cells do not.
std::string describePhysics(const Survey& survey);

} // namespace calograin
