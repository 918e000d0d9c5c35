<?xml version="1.0" encoding="UTF-8"?>
<lccdd>
  <info name="pbwo4" title="PbWO4 hadron calorimeter" author="calograin" url="" status="prototype" version="1">
    <comment>The homogeneous block of arXiv:2101.08150.</comment>
  </info>
  <includes>
    <gdmlFile ref="elements.xml"/>
    <gdmlFile ref="materials.xml"/>
  </includes>

  <define>
    <constant name="layers" value="60"/>
    <constant name="width" value="1000*mm"/>
    <constant name="depth" value="2500*mm"/>
    <constant name="cell_size" value="width/30"/>
    <constant name="crystal_material" value="PbWO4" type="string"/>

    <constant name="beam_x" value="0*mm"/>
    <constant name="beam_y" value="0*mm"/>
    <constant name="front" value="10*mm"/>

    <constant name="world_x" value="width"/>
    <constant name="world_y" value="width"/>
    <constant name="world_z" value="2*front + depth"/>
    <!-- Stock ddsim keeps the truth of particles made in this region, which ends before the calorimeter. -->
    <constant name="tracker_region_zmax" value="front/2"/>
    <constant name="tracker_region_rmax" value="width/2"/>
  </define>

  <readouts>
    <readout name="HcalHits">
      <!-- The offset puts a cell edge at zero. -->
      <segmentation type="CartesianGridXY" grid_size_x="cell_size" grid_size_y="cell_size"
                    offset_x="cell_size/2" offset_y="cell_size/2"/>
      <id>system:8,layer:12,x:32:-16,y:-16</id>
    </readout>
  </readouts>

  <detectors>
    <detector id="1" name="Hcal" type="calograin_LayeredStack" readout="HcalHits">
      <dimensions x="width" y="width" zmin="front"/>
      <layer repeat="layers">
        <slice material="crystal_material" thickness="depth/layers" sensitive="yes"/>
      </layer>
    </detector>
  </detectors>
</lccdd>
