#pragma once
#include <cstdlib>
#include <string>
inline double knob(const char* name, double usual) {
  const char* text = std::getenv((std::string("K_") + name).c_str());
  return text == nullptr ? usual : std::atof(text);
}
