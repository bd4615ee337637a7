classdef gpuArray < handle
    % GPUARRAY A stand-in for MATLAB's class, with only the methods that the package calls.
    %   It is a handle so that it has a destructor. Nothing changes one, so it acts as a value.

    properties (SetAccess = private, Hidden)
        Id
    end

    methods

        function G = gpuArray(A, id)
            % gpuArray('adopt', id) is how mxGPUCreateMxArrayOnGPU makes one.
            if nargin == 1
                parts = full(A);
                if ~isreal(A)
                    parts = [real(parts(:)), imag(parts(:))].';
                end
                id = mxgpu('upload', parts, size(A), ~isreal(A), issparse(A));
            end
            G.Id = id;
        end

        function delete(G)
            % Octave runs a destructor again after an explicit delete.
            if ~isempty(G.Id)
                mxgpu('free', G.Id);
                G.Id = [];
            end
        end

        function A = gather(G)
            parts = mxgpu('download', G.Id);
            extents = mxgpu('size', G.Id);
            if size(parts, 1) == 1
                A = reshape(parts, extents);
            else
                A = complex(reshape(parts(1, :), extents), reshape(parts(2, :), extents));
            end
            if issparse(G)
                A = sparse(A);
            end
        end

        function answer = issparse(G)
            answer = mxgpu('isSparse', G.Id);
        end

        function extents = size(G, dim)
            extents = mxgpu('size', G.Id);
            if nargin == 2
                extents(end + 1:dim) = 1;
                extents = extents(dim);
            end
        end

        function name = classUnderlying(G)
            name = class(gather(G));
        end

        function [I, J, V] = find(G)
            [I, J, V] = find(gather(G));
            [I, J, V] = deal(gpuArray(I), gpuArray(J), gpuArray(V));
        end

        function R = double(varargin)
            R = byWayOfHost(@double, varargin);
        end

        function R = ctranspose(varargin)
            R = byWayOfHost(@ctranspose, varargin);
        end

        function R = horzcat(varargin)
            R = byWayOfHost(@horzcat, varargin);
        end

        function R = mrdivide(varargin)
            R = byWayOfHost(@mrdivide, varargin);
        end

        function R = mtimes(varargin)
            R = byWayOfHost(@mtimes, varargin);
        end

        function R = int64(varargin)
            R = byWayOfHost(@int64, varargin);
        end

        function R = minus(varargin)
            R = byWayOfHost(@minus, varargin);
        end

        function R = permute(varargin)
            R = byWayOfHost(@permute, varargin);
        end

        function R = plus(varargin)
            R = byWayOfHost(@plus, varargin);
        end

        function R = reshape(varargin)
            R = byWayOfHost(@reshape, varargin);
        end

        function R = sparse(varargin)
            R = byWayOfHost(@sparse, varargin);
        end

        function R = subsref(varargin)
            R = byWayOfHost(@subsref, varargin);
        end

        function R = vertcat(varargin)
            R = byWayOfHost(@vertcat, varargin);
        end

        function exists = existsOnGPU(G)
            exists = mxgpu('exists', G.Id);
        end

    end
end

function R = byWayOfHost(action, inputs)
    for k = find(cellfun('isclass', inputs, 'gpuArray'))
        inputs{k} = gather(inputs{k});
    end
    R = gpuArray(action(inputs{:}));
end
