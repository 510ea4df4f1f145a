/* The rules of matching, checked afterwards from who got what, since nobody sees when. */
#pragma once
#include "sim/receive.h"

void sim_order_audit(const struct sim_receive *receive);
