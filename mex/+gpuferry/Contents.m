% GPUFERRY Pass arrays between processes and GPUs, and combine them on one GPU.
%
% Arrays, and trees of them: structs, cells and maps
%   exportArray - Make a copy of an array or a tree available to other processes.
%   importArray - Read an exported array or tree.
%   sum         - Add exported arrays, element by element.
%   reduce      - Combine exported arrays, element by element.
%   cat         - Concatenate exported arrays.
%
% Running totals
%   newTotal    - Start a running total that many processes add to.
%   accumulate  - Add an array or a tree to a running total.
%   collect     - Take the value of a running total, and empty it.
%
% Groups, for iteration
%   Group       - Join processes that reduce, gather and send arrays among themselves.
%
% Queues, for pipelines
%   newQueue    - Start a queue, which hands each value to exactly one taker, oldest first.
%   put         - Add a copy of an array or a tree to the back of a queue.
%   take        - Remove the oldest value from a queue, and return it.
%   closeQueue  - Tell a queue's takers that no more values will come.
%
% More than one machine
%   newClusterId  - Make the id by which the ranks of a cluster find each other.
%   joinCluster   - Become one rank of a cluster, and wait for the others.
%   reduceCluster - Combine the exports of every rank of a cluster, element by element.
%   closeCluster  - Leave a cluster, and free its GPU memory.
%
% Memory
%   temporarySpace - Make a space for one run, which leaves nothing behind.
%   list        - The exports, totals and queues in a space.
%   describe    - The type and size of an export or total, without reading it.
%   release     - End exports and totals, and free their memory.
%   clear       - Release everything, or everything whose name starts with a prefix.
%
% This machine
%   setup       - Check the package's MEX file, and compile one if need be.
%   doctor      - Check the installation, the GPUs and the workers of the current pool.
%   devices     - The GPUs that this process can see.
%   lastRoutes  - How the bytes of this process's last transfer travelled.
%
% Options' names and fixed values may be in any case. A number may be of any real class, or a
% gpuArray. A waiting call lets timer callbacks run every 50 ms, and they may call gpuferry too.
% The MEX file is locked, so clear all and clear mex end no export.
